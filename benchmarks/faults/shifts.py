"""How far the daemon's clocks are from the machine's. The run and the daemon share it through a file."""

import ctypes
import mmap
import time


class Shifts(ctypes.Structure):
    _fields_ = (("wall", ctypes.c_double), ("monotonic", ctypes.c_double))

    @classmethod
    def shared_in(cls, folder):
        with (folder / "shifts").open("a+b") as file:
            file.truncate(ctypes.sizeof(cls))
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def apply_to_this_process(self):
        wall, monotonic = time.time, time.monotonic
        time.time = lambda: wall() + self.wall
        time.monotonic = lambda: monotonic() + self.monotonic
