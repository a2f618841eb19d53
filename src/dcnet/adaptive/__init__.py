"""Chooses masks from the readings so far."""
