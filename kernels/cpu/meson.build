library_sources += files('catalogue.c')
library_sources += embed.process('cpu_conv_pack.cl', 'cpu_conv_transpose.cl')
library_sources += embed.process('cpu_gemm_blocks.cl', 'cpu_gemm_pack.cl', 'cpu_gemm_vector.cl')
