"""`emberwatch bench faults`: the real runtime against real servers on loopback, with things going wrong."""
