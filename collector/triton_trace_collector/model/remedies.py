"""The fixed words for advice, which programs can switch on. Advice that only says where to look has none."""

from typing import Literal

Remedy = Literal[
    # Arguments
    "pad",  # pad the rows, so that a stride is a multiple of 16
    "align",  # pass a tensor that starts on a 16-byte boundary
    "do_not_specialize",
    "declare_int64",  # annotate the parameter as tl.int64
    "unpack_tuple",  # pass a tuple's element as an argument of its own
    "remove_constexpr",
    "round_constexpr",  # round a constexpr up to a few values
    "define_repr",  # give a constexpr object a repr without its address
    "one_value",  # pass the same value, in the same form, in every call
    # Triton's cache
    "own_file",  # keep the kernel in a file where its line number does not change
    "same_environment",  # give a variable the same value in all runs
    "unset_variable",
    "keep_cache",  # use one cache folder that outlives the run
    "share_cache",  # use one cache folder on all hosts
    "fill_cache",  # fill the cache before the job starts
    "same_cache_path",  # fill the cache at the path where it will be used
    "set_cache_dir",  # point TRITON_CACHE_DIR at a folder that can be written
    "local_cache",  # use a cache folder on a local disk that no other job clears
    "delete_entry",  # delete the kernel's folder in the cache
    "pass_constexpr",  # pass a value as a tl.constexpr argument, so that it is part of the cache key
    "define_once",  # define the kernel at module level
    "warm_up",  # run the variant before mark("warm")
    # Overrides
    "always_compile",  # set TRITON_ALWAYS_COMPILE=1
    "enable_override",  # set TRITON_KERNEL_OVERRIDE=1
    "move_override",  # give the file the folder and name that Triton looks for
    "one_override",  # keep only the file of the stage that was edited
    # Autotuning
    "fewer_configs",
    "cache_results",
    "remove_pre_hook",  # a config's pre_hook turns the tuning cache off
    "reset_to_zero",
    "restore_value",
    "restore_in_hook",  # save and restore a tensor in the autotuner's pre_hook and post_hook
    "extend_key",  # add an argument to the autotuner's key
    "add_config",  # add a config that works
    "lock_launches",  # let one thread at a time call the autotuner
    "pin_config",  # give all ranks the same config
    # Registers and shared memory
    "more_warps",
    "fewer_stages",
    "smaller_blocks",
    # Loads, loops and dots
    "specialize",  # take an argument out of do_not_specialize
    "make_contiguous",  # pass a tensor whose innermost stride is 1
    "multiple_of",  # let Triton know that a loaded or computed offset is a multiple of 16
    "exclusive_bound",  # write a mask as `index < end`
    "for_loop",  # write a `while` loop as a `for` loop
    "more_stages",
    "remove_branch",  # take the `if` out of a loop
    "remove_from_loop",  # take a barrier, an assertion or a print out of a loop
    "use_tf32",
    "larger_tile",
    "same_layout",  # do not transpose or reshape tiles in a loop
    # Triton's driver and tools
    "set_compiler",  # install a C compiler, or name one in CC
    "install_headers",  # install Python's headers
    "set_library_path",  # name the GPU driver's library in a variable
    "newer_ptxas",
    # Launches
    "set_allocator",
    "reshape_grid",  # make the grid's largest size its first
    # torch.compile
    "mark_dynamic",
    # Offsets
    "cast_int64",  # compute an offset in 64 bits
]
