# The paper's five test levels.
mean: [2, 5, 10, 50, 2500]
spread: 0.5
