import h5py


def step() -> int:
    with h5py.File("scratch.h5", "w") as file:
        for value in range(10):
            file.attrs["count"] = value
        return int(file.attrs["count"])
