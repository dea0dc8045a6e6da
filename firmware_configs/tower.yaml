# A tower with one network camera.
device_id: ridge-7
profile: tower
cameras:
  - id: north
    source: rtsp://camera.local/stream1
    username: viewer
    password_file: /etc/emberwatch/camera-password
    hfov_deg: 60
    # From true north; down is negative.
    mount: {yaw_deg: 0, pitch_deg: -5, roll_deg: 0}
# The altitude is the lens's, above sea level.
site: {lat_deg: 33.4008, lon_deg: -117.1905, alt_msl_m: 488}
mqtt: {url: "mqtt://127.0.0.1:1883"}
state_dir: /var/lib/emberwatch
