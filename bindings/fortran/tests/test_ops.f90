! The op-level API: arrays, operators, options, failures, files, callbacks and custom ops.
module routines
    use, intrinsic :: iso_c_binding
    use checks
    implicit none

contains

    ! v(i, j) = a u(i + 1, j) u(i, j - 2) w(i, j)
    integer(c_int) function stencil(args) bind(c)
        type(shg_custom_args), intent(in) :: args
        real(real64), pointer :: u(:, :), w(:, :), v(:, :)
        call shg_array(shg_input(args, 1), u)
        call shg_array(shg_input(args, 2), w)
        call shg_array(shg_output(args, 1), v)
        associate (nx => size(v, 1), ny => size(v, 2))
            v = shg_attr(args, 1)*u(2:nx + 1, 1:ny)*u(1:nx, -1:ny - 2)*w
        end associate
        stencil = SHG_OK
    end function

    integer(c_int) function stencil_adjoint(args) bind(c)
        type(shg_custom_args), intent(in) :: args
        real(real64), pointer, dimension(:, :) :: u, w, du, dw, dv
        call shg_array(shg_input(args, 1), u)
        call shg_array(shg_input(args, 2), w)
        call shg_array(shg_input_grad(args, 1), du)
        call shg_array(shg_input_grad(args, 2), dw)
        call shg_array(shg_output_grad(args, 1), dv)
        associate (nx => size(dv, 1), ny => size(dv, 2), a => shg_attr(args, 1))
            du(2:nx + 1, 1:ny) = du(2:nx + 1, 1:ny) + a*dv*u(1:nx, -1:ny - 2)*w
            du(1:nx, -1:ny - 2) = du(1:nx, -1:ny - 2) + a*dv*u(2:nx + 1, 1:ny)*w
            dw = dw + a*dv*u(2:nx + 1, 1:ny)*u(1:nx, -1:ny - 2)
        end associate
        stencil_adjoint = SHG_OK
    end function

    type(shg_tensor) function stencil_of(inputs, user) bind(c)
        type(shg_tensor), intent(in) :: inputs(*)
        type(c_ptr), value :: user
        real(real64), pointer :: a
        call c_f_pointer(user, a)
        stencil_of = shg_custom(inputs(:2), name="stencil", cpu=stencil, cpu_backward=stencil_adjoint, &
                                halo_low=[2, 0], halo_high=[0, 1], attrs=[a], &
                                edges=[SHG_EDGE_PERIODIC, SHG_EDGE_PERIODIC], types=[SHG_F64, SHG_F64, SHG_F64])
    end function

    ! The sum of u(i) times its global index, counted from 1. It refuses a negative u.
    integer(c_int) function moment(args) bind(c)
        type(shg_custom_args), intent(in) :: args
        real(real64), pointer :: u(:), total
        type(shg_view) :: view
        integer :: i
        view = shg_input(args, 1)
        call shg_array(view, u)
        call shg_array(shg_output(args, 1), total)
        total = total + sum([(u(i)*real(view%offset(1) + i, real64), i=1, size(u))])
        moment = SHG_OK
        if (any(u < 0)) moment = shg_custom_fail(args, "100%s negative")
    end function

    subroutine moment_vjp(grads) bind(c)
        type(shg_custom_grads), intent(in) :: grads
        call shg_set_input_grad(grads, 1, shg_output_grad(grads, 1)*shg_cumsum(shg_full_like(shg_input(grads, 1), 1d0), 0))
    end subroutine

    subroutine cube(inputs, outputs, user) bind(c)
        type(shg_tensor), intent(in) :: inputs(*)
        type(shg_tensor), intent(inout) :: outputs(*)
        type(c_ptr), value :: user
        call check(.not. c_associated(user), "an absent user pointer is null")
        outputs(1) = inputs(1)**3
    end subroutine
end module

program test_ops
    use, intrinsic :: iso_fortran_env, only: real32, int64
    use routines
    implicit none
    type(shg_ctx) :: ctx

    call MPI_Init()
    ctx = shg_open(MPI_COMM_WORLD, seed=7_int64, threads=1, device=test_device())
    call arrays_keep_their_ghosts()
    call arrays_of_other_types_and_strides()
    call operators()
    call options()
    call failures()
    call files()
    call custom_ops()
    call traps()
    call shg_close(ctx)
    call check(.not. c_associated(ctx%ptr), "closing unsets the context")
    call MPI_Finalize()

contains

    type(shg_tensor) function vector(values)
        real(real64), intent(in) :: values(:)
        vector = shg_from_global(ctx, values, shg_split(ctx, [0]))
    end function

    subroutine arrays_keep_their_ghosts()
        real(real64) :: whole(5, 7, 2, 1), back(5, 7, 2)
        real(real64), allocatable, target :: u(:, :, :)
        type(shg_layout) :: layout
        type(shg_tensor) :: x
        integer :: first, last
        whole = field(5, 7, 2, 1)
        call deal(7, shg_rank(ctx), shg_ranks(ctx), first, last)
        allocate (u(0:6, first - 1:last + 1, 2), source=-9d0)
        u(1:5, first:last, :) = whole(:, first:last, :, 1)
        layout = shg_grid_layout(ctx, 2)
        x = shg_from_block(ctx, u(1:5, first:last, :), layout)
        call check(all(shg_shape(x) == [2, 7, 5]), "the shape is the array's in reverse")
        call shg_to_global(x, back)
        call check(all(near(back, whole(:, :, :, 1))), "the blocks make up the whole")
        call shg_to_block(2*shg_redistribute(x, shg_split(ctx, [2])), u(1:5, first:last, :), layout)
        call check(all(near(u(1:5, first:last, :), 2*whole(:, first:last, :, 1))), "a block comes back")
        call check(count(near(u, -9d0)) == size(u) - 10*(last - first + 1), "the ghosts are left alone")
        x = shg_from_block(ctx, u, layout)
        call check(near(shg_item(shg_min(x)), -9d0), "an array may have any lower bounds")
        if (shg_ranks(ctx) == 1) call check_values(x, reshape(u, [size(u)]), "all of it is read")
        if (test_device() /= SHG_CPU) return
        x = shg_wrap(ctx, u(1:5, first:last, :), layout)
        u = 1
        call shg_edit(x)
        call check_values(shg_sum(x), [70d0], "a wrapped array is used in place")
    end subroutine

    subroutine arrays_of_other_types_and_strides()
        real(real32) :: singles(6)
        complex(real64) :: z(2)
        real(real64) :: total
        type :: cell
            real(real64) :: density, speed
        end type
        type(cell) :: cells(2)
        type(shg_tensor) :: x
        singles = [1, 2, 3, 4, 5, 6]
        x = shg_from_block(ctx, singles(6:1:-2), shg_layout())
        call check(shg_dtype_of(x) == SHG_F32, "the type is the array's")
        call check_values(x, [6d0, 4d0, 2d0], "a negative stride")
        call check_values(shg_from_global(ctx, singles(2::2)), [2d0, 4d0, 6d0], "a strided global array")
        call check_values(shg_index_select(x, 0, shg_from_global(ctx, [2_int64, 0_int64])), [2d0, 6d0], "an index")
        call shg_to_global(x, singles(5:1:-2))
        call check(all(nint(singles) == [2, 2, 4, 4, 6, 6]), "a strided result")
        call shg_to_global(shg_from_global(ctx, [(1d0, 2d0), (3d0, 0d0)])*(0, 1), z)
        call check(all(near(abs(z - [(-2, 1), (0, 3)]), 0d0)), "complex numbers")
        cells = [cell(1, 2), cell(3, 4)]
        call shg_to_global(10*shg_from_block(ctx, cells%speed, shg_layout()), cells%density)
        call check(all(near([cells%density, cells%speed], [20d0, 40d0, 2d0, 4d0])), "a component of a type")
        call shg_to_global(shg_sum(x) + shg_from_global(ctx, 0.5d0), total)
        call check(near(total, 12.5d0), "scalars")
    end subroutine

    subroutine operators()
        type(shg_tensor) :: x, y
        x = shg_require_grad(vector([1d0, 2d0, 4d0]))
        y = (1 - x)/2 + 3d0*x**2 - 8.0/x + 2**x - (-x) - 1
        call check_values(y, [-3d0, 12.5d0, 63.5d0], "arithmetic")
        call check_values(shg_where((x > 1 .and. .not. x == 4) .or. 0.5 >= x/2, x, x*x), [1d0, 2d0, 16d0], "logic")
        call shg_backward(shg_sum(x*x/2))
        call check_values(shg_grad_of(x), [1d0, 2d0, 4d0], "a gradient")
    end subroutine

    subroutine options()
        type(shg_tensor) :: x, w, grads(2)
        type(shg_params) :: params
        type(shg_optim) :: optim
        x = shg_require_grad(shg_reshape(vector([1d0, 2d0, 3d0, 4d0]), [1, 1, 4]))
        w = shg_require_grad(shg_full(ctx, SHG_F64, [1, 1, 3], value=1d0))
        call check_values(shg_conv(x, w, same=.true., edges=[SHG_EDGE_PERIODIC]), [7d0, 6d0, 9d0, 8d0], "conv")
        call check_values(shg_pad(x, [1], [0], value=5d0), [5d0, 1d0, 2d0, 3d0, 4d0], "pad")
        call shg_grads(shg_conv(x, w), [x, w], grads, cotangent=shg_full(ctx, SHG_F64, [1, 1, 2], value=2d0))
        call check_values(grads(2), [6d0, 10d0, 14d0], "arrays of tensors")
        call check_values(shg_einsum("bcx,bcx->", [x, x]), [30d0], "text")
        params = shg_params_new(ctx)
        w = shg_param(params, "weight  ", [2], dtype=SHG_F64, init=SHG_INIT_ONES)
        call check(shg_params_name(params, 0)//"." == "weight.", "names")
        optim = shg_sgd(params, rate=0d0)
        call check(shg_optim_rate(optim) < 1d-300, "an option of zero is zero, and not the default")
        call shg_optim_set_rate(optim, 0.25d0)
        call shg_backward(shg_sum(w**2))
        call shg_optim_step(optim)
        call check_values(w, [0.5d0, 0.5d0], "a step")
    end subroutine

    subroutine failures()
        type(shg_tensor) :: x, unset
        type(shg_model) :: model
        real(real64) :: short(2)
        character(200) :: message
        integer :: stat
        x = shg_add(vector([1d0, 2d0]), vector([1d0, 2d0, 3d0]), stat, message)
        call check(stat == SHG_ERR_ARGUMENT .and. index(message, "add:") > 0, "an op's failure")
        x = shg_sin(unset, stat, message)
        call check(stat /= SHG_OK .and. index(message, "never set") > 0, "an unset tensor")
        call shg_to_global(vector([1d0, 2d0, 3d0]), short, stat, message)
        call check(stat == SHG_ERR_ARGUMENT .and. index(message, "the blocks make up") > 0, "a short array")
        model = shg_model_load(ctx, "no such file.safetensors", stat, message)
        call check(stat == SHG_ERR_FILE .and. index(message, "no such file") > 0, "a missing file")
        call shg_predict(model, short, short(2:1:-1), stat=stat)
        call check(stat /= SHG_OK, "a model that was not loaded")
        message = "unchanged"
        call check(near(shg_item(shg_sum(vector([1d0, 2d0])), stat, message), 3d0), "work goes on")
        call check(stat == SHG_OK .and. message == "unchanged", "success")
        call check(.not. shg_item(shg_sum(shg_log(vector([-1d0])))) > -huge(1d0), "a NaN is no failure")
    end subroutine

    subroutine traps()
        use, intrinsic :: ieee_exceptions
        logical :: raised(3), trapping(3)
        if (.not. ieee_support_halting(ieee_invalid)) return
        call ieee_set_halting_mode(ieee_usual, .true.)
        call check_values(shg_isfinite(shg_log(vector([-1d0, 0d0, 1d0]))), [0d0, 0d0, 1d0], "no trap fires")
        call ieee_get_flag(ieee_usual, raised)
        call ieee_get_halting_mode(ieee_usual, trapping)
        call check(all(trapping) .and. .not. any(raised), "the host's traps and flags stay as they were")
    end subroutine

    subroutine files()
        type(shg_file) :: file
        type(shg_array_info), pointer :: info
        character(40) :: path
        integer :: unit
        write (path, "(a, i0, a)") "fortran-", shg_ranks(ctx), ".safetensors"
        call shg_save_many(ctx, path, ["a   ", "long"], [vector([1d0]), vector([2d0, 3d0])], ["key"], ["value"])
        file = shg_file_open(ctx, path)
        info => shg_file_find(file, "long")
        call check(shg_text(info%name) == "long", "text in a struct")
        call check(all(shg_list(info%shape) == [2]), "a list in a struct")
        call check(shg_file_metadata(file, "key") == "value", "metadata")
        call check_values(shg_file_read(file, "long", SHG_F64), [2d0, 3d0], "a file")
        call shg_file_close(file)
        call MPI_Barrier(MPI_COMM_WORLD)
        if (shg_rank(ctx) > 0) return
        open (newunit=unit, file=path)
        close (unit, status="delete")
    end subroutine

    subroutine custom_ops()
        real(real64), target :: a = 1.5d0
        type(shg_tensor) :: u, w, y(1)
        character(200) :: message
        integer :: stat
        ! A transposed tensor is not contiguous, but the kernel's arrays are.
        u = shg_transpose(shg_normal(ctx, SHG_F64, [4, 5], shg_split(ctx, [1]), 1_int64), 0, 1)
        w = shg_normal(ctx, SHG_F64, [5, 4], key=2_int64)
        y(1) = stencil_of([u, w], c_loc(a)) - a*shg_roll(u, [-1], [1])*shg_roll(u, [2], [0])*w
        call check_values(shg_max(shg_abs(y(1))), [0d0], "a stencil")
        call shg_gradcheck(stencil_of, [u, w], c_loc(a), splits=.true., quick=.true.)

        u = shg_require_grad(vector([1d0, 2d0, 3d0]))
        call shg_recompute(cube, [u], y)
        w = shg_custom(y, axes="x ->", cpu=moment, backward=moment_vjp)
        call check_values(w, [98d0], "a sum over ranks")
        call check_values(shg_grad(w, u), [3d0, 24d0, 81d0], "a VJP in ops")
        w = shg_custom([vector([1d0, 2d0, -3d0])], axes="x ->", cpu=moment, stat=stat, errmsg=message)
        call check(stat /= SHG_OK .and. index(message, "100%s negative") > 0, "one rank's failure reaches all")
    end subroutine
end program
