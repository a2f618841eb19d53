# A DC-Net, then rounds that denoise and complete its residual.
name: emnet
method: emnet
intensity: maximum
linear: dsc
network: cnn
rounds: 5
