"""Scripts that train the parameter files in spklib/systems/pretrained."""
