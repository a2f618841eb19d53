mean: 50      # photons for a white pixel and one pattern; inf is noiseless
spread: 0.5   # standard deviation over mean
