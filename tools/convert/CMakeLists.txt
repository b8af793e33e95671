shg_add_command(shg-convert main.c)
