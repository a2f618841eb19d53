# Total variation. The weight is floor + scale * noise^power, from scripts/tune_tv.py.
name: tv
method: tv
intensity: maximum
scale: 1.23
power: 1.48
floor: 0.001
iterations: 60
