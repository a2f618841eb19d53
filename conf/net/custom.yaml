# Your own subclass of dcnet.Method. Add its arguments with +net.key=value.
name: custom
_target_: ???
intensity: maximum
