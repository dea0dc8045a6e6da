"""An RTSP camera behind a login, which shows whatever one JPEG file holds. Run by the system's Python."""

import json
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer  # noqa: E402

settings = json.loads(sys.stdin.readline())
Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(
    "( multifilesrc location=view.jpg loop=true caps=image/jpeg,framerate={fps}/1 ! jpegdec ! videoconvert"
    " ! x{codec}enc tune=zerolatency speed-preset=ultrafast key-int-max={fps}"
    " ! breakmydata probability={byte_errors} skip=20000 ! rtph{codec}pay name=pay0 )".format(**settings)
)
if settings["udp_only"]:
    factory.set_protocols(GstRtsp.RTSPLowerTrans.UDP)
permissions = GstRtspServer.RTSPPermissions()
for permission in ("media.factory.access", "media.factory.construct"):
    permissions.add_permission_for_role("viewer", permission, True)
factory.set_permissions(permissions)
token = GstRtspServer.RTSPToken()
token.set_string("media.factory.role", "viewer")
auth = GstRtspServer.RTSPAuth()
auth.add_basic(GstRtspServer.RTSPAuth.make_basic(settings["username"], settings["password"]), token)
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=str(settings["port"]))
server.set_auth(auth)
server.get_mount_points().add_factory("/stream", factory)
server.attach(None)
GLib.MainLoop().run()
