import socket
from contextlib import ExitStack

from edge.simulation.ports import free_port


def test_ports_stay_free_while_many_clients_connect():
    ports = [free_port() for _ in range(300)]
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=400))
        clients = [stack.enter_context(socket.socket()) for _ in range(400)]
        for client in clients:
            # As paho does. The kernel then draws from the very ports that a probe of port 0 would give.
            client.bind(("127.0.0.1", 0))
            client.connect(server.getsockname())
        assert len(set(ports) - {client.getsockname()[1] for client in clients}) == 300


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", port := free_port())):
        assert port not in {free_port() for _ in range(13_000)}
