# The paper's mean and covariance (Eqs. 25 and 26).
name: dense
path: null   # a stats.h5 to reuse
