if not have_cuda_driver
  test('cuda', find_program('sh'), args: ['-c', 'echo "$0"; exit 77', cuda_driver_advice])
  subdir_done()
endif

test(
  'cuda backend',
  executable(
    'test_backend',
    'rig.c',
    'test_compiler.c',
    'test_driver.c',
    'test_failures.c',
    embed.process('planted.cl'),
    dependencies: [unit_test_dep, cuda_driver_dep],
  ),
  env: cuda_driver_env,
  depends: cuda_driver_targets,
  suite: 'cuda',
  timeout: 600,
)
