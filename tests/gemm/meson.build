test(
  'gemm planner',
  executable('gemm_planner', 'test_planner.c', dependencies: [test_support_dep, public_test_dep]),
  args: criterion_args,
  env: test_env,
  suite: 'gemm',
  timeout: 600,
)

gemm_vendor = executable(
  'gemm_vendor',
  'test_vendor.c',
  dependencies: [test_support_dep, public_test_dep],
)

if have_opencl and dependency('clblast', required: false).found()
  test(
    'gemm by CLBlast',
    gemm_vendor,
    args: criterion_args + ['--jobs=1'], # so that its tests compile CLBlast once
    env: on_cpu + {'PORTMEM_TEST_SCALE': 'small'},
    suite: 'slow',
    timeout: 3600,
  )
elif have_opencl
  test('gemm by CLBlast', skip, args: skip_args + 'needs CLBlast (libclblast-dev)', suite: 'slow')
endif

if have_cublaslt_stand_in
  test(
    'gemm by a stand-in for cuBLASLt',
    gemm_vendor,
    args: criterion_args,
    env: cuda_driver_env + {'PORTMEM_TEST_SCALE': 'normal'},
    depends: cuda_driver_targets,
    suite: 'slow',
    timeout: 3600,
  )
else
  test('gemm by cuBLASLt', skip, args: skip_args + 'needs the CUDA toolkit\'s cublasLt.h', suite: 'slow')
endif
