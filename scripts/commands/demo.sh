# shellcheck shell=bash
# Runs a real layer on the best device, checks it, and prints its time and memory.
# shellcheck source=scripts/setup.sh
source "$ROOT/scripts/setup.sh"

build_product
echo "ConvTranspose3d(128, 64, kernel_size=5, stride=2, padding=2, output_padding=1)"
echo "on a 1x128x8x27x480 input: the reference layer, at a tenth of its height."
echo
"$PRODUCT_DIR/tools/portmem" bench conv-transpose --input-shape 1x128x8x27x480 --out-channels 64 \
    --kernel-size 5 --stride 2 --padding 2 --output-padding 1 --repeat 1 "$@"
echo
echo "The tool is ${PRODUCT_DIR#"$PWD"/}/tools/portmem; try its --help."
