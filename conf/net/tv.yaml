# Total variation. The weight is floor + scale * noise^power, from scripts/tune_tv.py.
name: tv
method: tv
intensity: maximum
scale: 0.5
power: 1.0
floor: 0.002
iterations: 60
