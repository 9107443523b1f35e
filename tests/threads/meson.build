thread_sanitizer = ['-fsanitize=thread', '-O1']
if get_option('b_sanitize') not in ['none', 'thread']
  test('threads', skip, args: skip_args + 'ThreadSanitizer cannot join another sanitizer')
  subdir_done()
elif not cc.links('int main(void) { return 0; }', args: thread_sanitizer, name: 'ThreadSanitizer')
  test('threads', skip, args: skip_args + 'the compiler lacks ThreadSanitizer')
  subdir_done()
endif

# ThreadSanitizer must see the library too, so these tests have their own copy.
watched_library_dep = declare_dependency(
  link_with: static_library(
    'portmem_watched',
    library_sources,
    c_args: library_args + thread_sanitizer,
    dependencies: library_deps,
    include_directories: private_includes,
  ),
  compile_args: thread_sanitizer,
  link_args: thread_sanitizer,
  dependencies: library_deps,
  include_directories: private_includes,
)
pool_threads = executable('pool_threads', 'pool.c', dependencies: watched_library_dep)
plan_threads = executable('plan_threads', 'plans.c', dependencies: watched_library_dep)

# For each: the program, its environment, and what it needs built.
thread_tests = {'pool': [pool_threads, test_env, []]}
if have_opencl
  thread_tests += {'plans on opencl': [plan_threads, on_cpu, []]}
endif
if have_cuda_driver
  thread_tests += {'plans, emulated': [plan_threads, cuda_driver_env, cuda_driver_targets]}
endif

# Before GCC 14 it fails to start under the address randomisation of newer kernels.
start = 'if setarch -R true 2>/dev/null; then exec setarch -R "$0"; fi; exec "$0"'
foreach name, threads : thread_tests
  test(
    'threads, ' + name,
    skip,
    args: ['-c', start, threads[0]],
    # The tuning records that these store are no other test's business.
    env: threads[1] + {'PORTMEM_CACHE_DIR': meson.current_build_dir() / 'cache'},
    depends: threads[2],
    suite: 'threads',
    timeout: 900,
  )
endforeach
