# A drone with a USB camera fixed to its airframe, and an autopilot on a serial port.
device_id: uav-3
profile: uav
cameras:
  - id: main
    source: /dev/video0
    hfov_deg: 70
    # From the nose; down is negative. Leave it out for a camera on a gimbal, or the bearing would be wrong.
    mount: {yaw_deg: 0, pitch_deg: -30, roll_deg: 0}
# Behind mavlink-router, this is udpin:127.0.0.1:14551.
mavlink: {url: "/dev/ttyTHS1,921600"}
# Heights above sea level. Without it, fires are placed on flat ground at the home height.
# terrain: dem.tif
mqtt:
  url: mqtt://127.0.0.1:1883
  # For the shipped broker, use mqtts://HOST with:
  # username: uav-3
  # password_file: broker-password
  # ca_file: broker.crt
console: {listen: "127.0.0.1:8751"}
