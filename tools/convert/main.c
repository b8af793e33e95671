#include "convert/convert.h"

int main(int argc, char **argv) {
    cli_command command = cli_start("shg-convert");
    return convert_main(&command, argc, argv);
}
