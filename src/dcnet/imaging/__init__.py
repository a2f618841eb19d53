"""From a real camera's readings to images."""
