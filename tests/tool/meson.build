tool_env = on_cpu + {'PORTMEM_TOOL': portmem_tool.full_path(), 'PYTHONDONTWRITEBYTECODE': '1'}
tool_targets = [portmem_tool]
if have_examples
  tool_env += {'PORTMEM_UPSAMPLE_EXAMPLE': upsample_example.full_path()}
  tool_env += {'PORTMEM_GEMM_EXAMPLE': gemm_example.full_path()}
  tool_targets += [upsample_example, gemm_example]
endif

if run_command(python, '-c', 'import numpy, pytest', check: false).returncode() != 0
  test('tool', skip, args: skip_args + 'needs NumPy and pytest (python3-numpy, python3-pytest)')
  subdir_done()
endif

test(
  'tool',
  python,
  args: ['-m', 'pytest', '-q', '-rs', '-p', 'no:cacheprovider', meson.current_source_dir()],
  env: tool_env,
  depends: tool_targets,
  suite: 'tool',
  timeout: 1800,
)
