blur: null   # a Gaussian's standard deviation in pixels, or the file of a point spread function
leak: null   # the share of light that an off mirror passes
