"""Soft sensors: a plant's time stamps, its lab results and its lagged inputs."""
