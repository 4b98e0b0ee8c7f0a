"""The killable process in which a worker keeps the simulator."""
