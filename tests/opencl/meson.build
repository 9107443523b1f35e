opencl_tests = executable(
  'opencl',
  'bf16_dot.c',
  'context.c',
  'cpu_limits.c',
  'host_memory.c',
  'depthwise.c',
  'fork.c',
  'native.c',
  'unstaged.c',
  'winograd.c',
  dependencies: [test_support_dep, unit_test_dep, opencl_dep],
)
foreach name, run : {'opencl': ['!', 'opencl'], 'cpu engine on other limits': ['@', slow_unless_sanitized]}
  test(
    name,
    opencl_tests,
    args: criterion_args + ['--filter', run[0] + '(cpu_limits/*)'],
    env: on_cpu,
    suite: run[1],
    timeout: 1800,
  )
endforeach
test(
  'cpu engine on other limits, large',
  opencl_tests,
  args: criterion_args + ['--filter', '@(cpu_limits|depthwise|unstaged|winograd)/*'],
  env: on_cpu + large,
  suite: 'exhaustive',
  timeout: 3600,
)

# On a real CPU, an access past the end of local memory would go unseen. (Oclgrind's check for
# uninitialised values cannot follow this kernel's instructions.)
test(
  'cpu engine under Oclgrind',
  under_oclgrind,
  args: [opencl_tests, '--filter', '@(cpu_limits/*|depthwise/*|unstaged/*|winograd/vectors_*)'] + criterion_args,
  env: on_cpu + {'PORTMEM_TEST_SCALE': 'small'},
  suite: 'slow',
  timeout: 3600,
)

subdir('mock')
test(
  'opencl, on a mock driver',
  executable(
    'mocked',
    'mocked_devices.c',
    'mocked_kernels.c',
    'mocked_memory.c',
    c_args: '-Wno-missing-field-initializers',
    link_with: opencl_mock,
    dependencies: [test_support_dep, public_test_dep, opencl_headers_dep],
  ),
  args: criterion_args,
  env: test_env + {'PORTMEM_DEVICE': 'opencl', 'PORTMEM_CACHE_SIZE': '0'},
  suite: 'opencl',
)
if have_tools and have_pytest
  test(
    'opencl, where the system fails it',
    python,
    args: pytest_args + files('test_systems.py'),
    env: on_cpu + {
      'PORTMEM_TOOL': portmem_tool.full_path(),
      'PORTMEM_LIBRARY': libportmem.full_path(),
      'MOCK_FOLDER': opencl_mock_folder,
    },
    depends: portmem_tool, # Naming the mock here would put it on LD_LIBRARY_PATH.
    suite: 'opencl',
    timeout: 300,
  )
endif
