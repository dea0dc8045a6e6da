# A tower with one network camera.
device_id: ridge-7
profile: tower
cameras:
  - id: north
    source: rtsp://camera.local/stream1
    # username: viewer
    # password_file: camera-password
    hfov_deg: 60
    # From true north; down is negative. `emberwatch calibrate tower` finds these and the field of view.
    mount: {yaw_deg: 0, pitch_deg: -5, roll_deg: 0}
# The altitude is the lens's, above sea level.
site: {lat_deg: 33.4008, lon_deg: -117.1905, alt_msl_m: 488}
# Heights above sea level. Without it, alerts have only a bearing.
# terrain: dem.tif
mqtt:
  url: mqtt://127.0.0.1:1883
  # For the shipped broker, use mqtts://HOST with:
  # username: ridge-7
  # password_file: broker-password
  # ca_file: broker.crt
# For a phone, listen on 0.0.0.0:8751 and add a token of 12 characters or more.
console: {listen: "127.0.0.1:8751"}
