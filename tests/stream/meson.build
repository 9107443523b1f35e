# Windows and streaming, on the public API. See support/fixture.h for what steers the cases.
streaming = executable(
  'streaming',
  'convolutions.c',
  'layers.c',
  'products.c',
  'promise.c',
  'windows.c',
  dependencies: [test_support_dep, public_test_dep],
)

if have_opencl
  test('streaming', streaming, args: criterion_args, env: on_cpu, suite: 'opencl', timeout: 1800)
endif
