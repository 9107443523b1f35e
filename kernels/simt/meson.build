library_sources += files('catalogue.c')
library_sources += embed.process(
  'simt_conv_direct.cl',
  'simt_conv_tiled.cl',
  'simt_gemm_tiled.cl',
  'simt_gemm_vector.cl',
  'simt_pack_weights.cl',
  'simt_patches_conv.cl',
  'simt_patches_gradient.cl',
  'simt_patches_tiled.cl',
  'simt_reduce_slices.cl',
)
