"""The processes of a run: one for each GPU, or several on the CPU."""

import ctypes
import os
import platform
from argparse import Namespace
from collections.abc import Callable
from datetime import timedelta

import torch
from detectron2.engine import launch as launch_on_gpus
from detectron2.engine.launch import _find_free_port
from detectron2.utils import comm
from torch import distributed

from read_d2.pages.errors import InputError

_PATIENCE = timedelta(days=1)  # the other processes wait while one labels the unlabelled pages
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def pick_device(device: str) -> str:
    """Detectron2's default, "cuda", means the CPU on a machine without a GPU."""
    if not device.startswith("cuda") or torch.cuda.is_available():
        return device
    if device != "cuda":
        raise InputError(f"MODEL.DEVICE is {device}, but torch sees no GPU")
    return "cpu"


def keep_freed_memory() -> None:
    """Speed up training on a CPU, by keeping glibc from returning large tensors to the kernel.

    It lasts for the whole process, so only commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def launch(main: Callable[[Namespace], object], args: Namespace, device: str) -> None:
    """Call ``main(args)`` in ``args.num_gpus`` processes on this machine."""
    processes, url = max(args.num_gpus, 1), args.dist_url
    if device != "cpu" or processes * args.num_machines == 1:
        launch_on_gpus(
            main, processes, args.num_machines, args.machine_rank, url, (args,), _PATIENCE
        )
        return
    if url == "auto":
        if args.num_machines > 1:
            raise InputError("--dist-url auto works on one machine only")
        url = f"tcp://127.0.0.1:{_find_free_port()}"
    torch.multiprocessing.spawn(_cpu_worker, (main, args, processes, url), nprocs=processes)


def _cpu_worker(
    local_rank: int, main: Callable[[Namespace], object], args: Namespace, processes: int, url: str
) -> None:
    """Detectron2 0.6 launches with NCCL alone."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(torch.get_num_threads() // processes, 1))
    distributed.init_process_group(
        "gloo",
        init_method=url,
        timeout=_PATIENCE,
        world_size=args.num_machines * processes,
        rank=args.machine_rank * processes + local_rank,
    )
    comm._LOCAL_PROCESS_GROUP, _ = distributed.new_subgroups(processes)
    main(args)
    comm.synchronize()
    distributed.destroy_process_group()
