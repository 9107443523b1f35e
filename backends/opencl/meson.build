opencl_loader = dependency('OpenCL', required: false)
have_opencl = opencl_loader.found() and cc.has_header('CL/cl.h', dependencies: opencl_loader)
opencl_advice = 'needs the OpenCL headers and ICD loader (ocl-icd-opencl-dev)'

if have_opencl
  opencl_dep = declare_dependency(
    dependencies: opencl_loader,
    compile_args: '-DCL_TARGET_OPENCL_VERSION=120',
  )
  library_deps += opencl_dep
  library_sources += files('backend.c', 'clblast.c', 'devices.c', 'errors.c', 'kernels.c')
  library_sources += files('host_memory.c')
elif 'opencl' in wanted_backends
  error('The opencl backend ' + opencl_advice)
endif
