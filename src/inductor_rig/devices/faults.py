"""Recognising the machine's own faults in what a program printed, each with its remedy.

The messages are those of Linux, glibc, GCC, Clang, the linkers, Python, torch and Triton.
"""

import re
import resource
from dataclasses import dataclass

_LONGEST_QUOTATION = 120


@dataclass(frozen=True)
class MachineFault:
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


@dataclass(frozen=True)
class _Sign:
    """Output that only a fault of the machine explains."""

    pattern: str
    """Its last group that matched, or else all that it matched, is quoted in the cause."""
    cause: str
    remedy: str


# Each is named, since a commit may mistype one. When a package is missing, the compiler stops at the first
# of its headers, so those that torch and Triton begin with are enough.
_SYSTEM_HEADER = (
    r"(?:algorithm|array|atomic|chrono|complex|filesystem|functional|iostream|limits|map|memory|mutex|optional"
    r"|sstream|stdexcept|string|string_view|tuple|type_traits|unordered_map|utility|vector"
    r"|c(?:assert|limits|math|stddef|stdint|stdio|stdlib|string)"
    r"|(?:omp|crypt|dlfcn|features|limits|math|assert|errno|string|unistd|std(?:arg|bool|def|int|io|lib)"
    r"|immintrin|x86intrin|arm_neon|arm_sve|level_zero/ze_api|bits/(?:c\+\+config|libc-header-start|wordsize)"
    r"|sys/(?:cdefs|types)|gnu/stubs(?:-32|-64)?|(?:linux|asm)/(?:errno|limits|types))\.h)"
)
_SYSTEM_LIBRARY = r"(?:-l(?:gomp|omp|stdc\+\+|gcc\w*|c|m|cuda|ze_loader)\b|-l:libcuda\S*|S?crt\w+\.o)"
_MEMORY_REMEDY = "Free some memory, raise the limit of `ulimit -v` or of the container, or lower --jobs."

FULL_DISK = MachineFault(
    "A disk is full.", "Free some space under TMPDIR and INDUCTOR_RIG_HOME, or set them to a larger disk."
)
CONTAINER_MEMORY = MachineFault(
    "The kernel ended a process at the container's memory limit.", "Raise that limit, or lower --batch-size."
)

_SIGNS = (
    _Sign(r"No space left on device", "A disk is full", FULL_DISK.remedy),
    _Sign(
        r"Disk quota exceeded",
        "The disk quota is used up",
        "Free some space, or set TMPDIR and INDUCTOR_RIG_HOME to another disk.",
    ),
    _Sign(
        r"Read-only file system",
        "A folder cannot be written",
        "Set TMPDIR and INDUCTOR_RIG_HOME to folders that can.",
    ),
    _Sign(
        r"Input/output error|Stale file handle",
        "A disk or a network file system has failed",
        "Check it, or set TMPDIR and INDUCTOR_RIG_HOME to a local disk.",
    ),
    _Sign(
        r"File size limit exceeded|File too large|SIGXFSZ",
        "A file grew past the size limit",
        "Raise `ulimit -f`.",
    ),
    _Sign(r"CPU time limit exceeded|SIGXCPU", "The limit on CPU time was reached", "Raise `ulimit -t`."),
    _Sign(
        r"Too many open files", "The limit on open files was reached", "Raise `ulimit -n`, or lower --jobs."
    ),
    _Sign(
        r"Resource temporarily unavailable|can't start new thread|Thread creation failed"
        r"|pthread_create failed|[Cc]annot fork",
        "No more processes or threads could be started",
        "Raise `ulimit -u` or the container's limit on processes, or lower --jobs.",
    ),
    _Sign(
        r"(?:Killed|Terminated) signal terminated program \S+|(?:cc1\w*|clang\S*|ld) was killed"
        r"|unable to execute command: Killed|ld terminated with signal 9"
        r"|Command .* (died with <Signals.SIGKILL)",
        "The compiler was killed, most likely for lack of memory",
        _MEMORY_REMEDY,
    ),
    _Sign(
        r"cc1\w*: out of memory|virtual memory exhausted|(?:ld|as): .*(memory exhausted)",
        "The compiler ran out of memory",
        _MEMORY_REMEDY,
    ),
    _Sign(
        r"failed to map segment from shared object",
        "A library could not be loaded, so its folder is mounted noexec or memory is short",
        "Set TMPDIR and INDUCTOR_RIG_HOME to folders that allow programs, or raise `ulimit -v`.",
    ),
    _Sign(
        r"fatal error: '?((?:\S*/)?(?:Python|pyconfig)\.h)'?(?::| file not found)",
        "The interpreter's headers are missing",
        "Install them, such as the python3-dev package, or use a Python that has them.",
    ),
    _Sign(
        rf"fatal error: '?({_SYSTEM_HEADER})(?:: No such file|' file not found)",
        "A system header is missing",
        "Install the development package that has it, such as libc6-dev, libomp-dev or libze-dev.",
    ),
    _Sign(
        rf"(?:cannot find|unable to find library) ({_SYSTEM_LIBRARY})|(libcuda\.so) cannot (?:be )?found",
        "A system library is missing",
        "Install the development package or the driver that has it.",
    ),
    _Sign(
        r"version .((?:GLIBCXX|CXXABI|GOMP)_[\d.]+)' not found",
        "The compiler is newer than the C++ runtime that the interpreter loads",
        "Use an older compiler, or put its libstdc++ on LD_LIBRARY_PATH.",
    ),
    _Sign(
        r"No working C\+\+ compiler found|Failed to find C(?:\+\+)? compiler"
        r"|cannot execute .(?:cc1\w*|as).|cannot find .ld.",
        "The compiler, or a part of it, is missing",
        "Install g++ and binutils, or correct CC and CXX.",
    ),
    _Sign(
        r"CUDA_HOME environment variable is not set"
        r"|fatal error: '?(cuda_runtime(?:_api)?\.h|crt/host_(?:config|defines)\.h)",
        "The CUDA toolkit, which C++ wrappers are built with, is missing",
        "Install it, and set CUDA_HOME.",
    ),
    _Sign(
        r"CUDA driver version is insufficient|driver on your system is too old"
        r"|PTX was compiled with an unsupported toolchain",
        "The GPU's driver is too old for this stack",
        "Update the driver, or choose an older flavour of torch.",
    ),
    _Sign(
        r"CUDA-capable devices?(?:\(s\))? (?:is/)?are busy or unavailable",
        "Another process has the GPU to itself",
        "End that process, or take the GPU out of exclusive compute mode.",
    ),
    _Sign(
        r"in _execute_child\n(?:.*\n){1,4}?.*(?:FileNotFound|Permission)Error: \[Errno \d+\] (.*)",
        "A program could not be started",
        "Install it, or correct PATH.",
    ),
    _Sign(
        r"\.so: (file too short|invalid ELF header)|(while reading precompiled header|cannot read PCH file)",
        "A compiled file in a cache is damaged",
        "Resume the run, which builds it again. If it is damaged again, check the disk.",
    ),
    _Sign(
        r"marshal data too short|bad marshal data",
        "Python's cached bytecode is damaged",
        "Remove it with `invoke clean`, or else the interpreter's __pycache__ folders.",
    ),
)
_OUT_OF_HOST_MEMORY = re.compile(r"\bMemoryError|[Cc]an(?:no|')t allocate memory|bad_alloc")
# A warning may quote an error, and an error a warning. torch's logs begin one with W and the date.
_WARNING = re.compile(r"(?im)^(?:(?!.*error).*warning|(?:(?!error).)*warning[:\]]|\[?W\d{4} ).*\n?")
_QUOTED_SOURCE = re.compile(r"(?m)^ *\d+ \| .*")
"""A line of code that a compiler shows with its error. torch's own code is full of the messages above."""


def without_quoted_source(output: str) -> str:
    return _QUOTED_SOURCE.sub("", output)


def machine_fault(output: str) -> MachineFault | None:
    """The fault of the machine that `output` shows, if any. A mere warning shows none."""
    output = _WARNING.sub("", without_quoted_source(output))
    for sign in _SIGNS:
        if found := re.search(sign.pattern, output):
            quotation = found[found.lastindex or 0][:_LONGEST_QUOTATION]
            return MachineFault(f"{sign.cause} ({quotation}).", sign.remedy)
    return memory_limit_fault() if _OUT_OF_HOST_MEMORY.search(output) else None


def memory_limit_fault() -> MachineFault | None:
    """What to say of a process that has run out of memory, if this one has passed a limit on to it."""
    for limit, option in ((resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")):
        size = resource.getrlimit(limit)[0]
        if size != resource.RLIM_INFINITY:
            cause = f"The memory limit of {size / 2**30:.1f} GiB for a process is too low."
            return MachineFault(cause, f"Raise `ulimit {option}`.")
    return None
