# The fast recipe's learning rate would undo the shipped weights.
defaults:
  - /train/finetune@_here_
