"""Episodic training of ABPNet."""
