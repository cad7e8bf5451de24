"""The catalogue of devices, and the one model of a Step's time on them."""
