"""The one training loop, with its settings, augmentation and choice of hardware."""
