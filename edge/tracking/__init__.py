"""From boxes in single frames to incidents over time. Values and a time go in; there is no I/O."""
