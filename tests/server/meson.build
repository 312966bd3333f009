shared_module('faulty_disk', 'faulty_disk.c', name_prefix: '', override_options: ['b_sanitize=none'])
shared_module('faulty_clock', 'faulty_clock.c', name_prefix: '', override_options: ['b_sanitize=none'])
