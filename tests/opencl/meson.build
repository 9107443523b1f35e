opencl_tests = executable(
  'opencl',
  'context.c',
  'cpu_limits.c',
  'host_memory.c',
  'depthwise.c',
  'native.c',
  'winograd.c',
  dependencies: [test_support_dep, unit_test_dep],
)
test('opencl', opencl_tests, args: criterion_args, env: on_cpu, suite: 'opencl', timeout: 1800)
test(
  'cpu engine on other limits, large',
  opencl_tests,
  args: criterion_args + ['--filter', '@(cpu_limits|depthwise|winograd)/*'],
  env: on_cpu + {'PORTMEM_TEST_SCALE': 'large'},
  suite: 'slow',
  timeout: 3600,
)

# On a real CPU, an access past the end of local memory would go unseen. (Oclgrind's check for
# uninitialised values cannot follow this kernel's instructions.)
test(
  'cpu engine under Oclgrind',
  under_oclgrind,
  args: [opencl_tests, '--filter', '@(cpu_limits/*|depthwise/*|winograd/vectors_*)'] + criterion_args,
  env: on_cpu + {'PORTMEM_TEST_SCALE': 'small'},
  suite: 'slow',
  timeout: 3600,
)
