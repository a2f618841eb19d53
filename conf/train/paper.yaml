# The paper's recipe: 100 epochs of 105,000 images.
images: 10500000
batch: 256
optimizer: adam
lr: 0.001
schedule: halving
loss: mse
variety: null
