"""Step 3, calibrating: fit the bench and undo it, to give a Measurement and its doubt."""
