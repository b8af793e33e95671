#include "dist/mesh.h"

shg_mesh_view shg_mesh_seen_by(const shg_mesh_view *mesh, int rank) {
    shg_mesh_view view = *mesh;
    view.rank = rank;
    for (int a = SHG_MAX_MESH - 1; a >= 0; a--) {
        view.coords[a] = rank % view.shape[a];
        rank /= view.shape[a];
    }
    return view;
}

shg_axes shg_mesh_axes(const shg_mesh_view *mesh) {
    shg_axes axes = 0;
    for (int a = 0; a < SHG_MAX_MESH; a++) axes |= (shg_axes)(mesh->shape[a] > 1) << a;
    return axes;
}

int shg_mesh_count(const shg_mesh_view *mesh, shg_axes axes) {
    int count = 1;
    for (int a = 0; a < SHG_MAX_MESH; a++) count *= axes >> a & 1 ? mesh->shape[a] : 1;
    return count;
}

bool shg_mesh_is_first(const shg_mesh_view *mesh, shg_axes axes) {
    for (int a = 0; a < SHG_MAX_MESH; a++)
        if (axes >> a & 1 && mesh->coords[a] != 0) return false;
    return true;
}

int shg_mesh_index(const shg_mesh_view *mesh, shg_axes axes) {
    int index = 0;
    for (int a = 0; a < SHG_MAX_MESH; a++)
        if (axes >> a & 1) index = index * mesh->shape[a] + mesh->coords[a];
    return index;
}
