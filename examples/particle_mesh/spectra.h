/* Power spectra and correlations of fields, in shells of wavenumber. */
#ifndef PM_SPECTRA_H
#define PM_SPECTRA_H

#include "shardgrad/shardgrad.h"

/* The bins with low < |k| <= high, in radians a cell. */
typedef struct {
    double low, high;
} pm_shell;

/* The mean over the shell of Re(fft(a) conj fft(b)), divided by the number of cells. */
double pm_cross_power(shg_tensor a, shg_tensor b, pm_shell shell);
/* That, divided by the root of each field's own power: 1 if they agree up to a factor. */
double pm_correlation(shg_tensor a, shg_tensor b, pm_shell shell);

#endif
