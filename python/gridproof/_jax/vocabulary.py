"""The parameters and fields that any supported release gives to what gridproof models."""


def _table(rows: dict[str, str]) -> dict[str, frozenset[str]]:
    return {name: frozenset(words.split()) for names, words in rows.items() for name in names.split()}


_LAUNCH = "compiler_params cost_estimate debug interpret metadata name"
_LAUNCHES = {
    "pallas_call": f"{_LAUNCH} grid_mapping input_output_aliases jaxpr mesh out_avals",
    "core_map": f"{_LAUNCH} debug_info jaxpr mesh",
    "mpmd_map": f"{_LAUNCH} external_meshes grid_mappings input_output_aliases jaxprs meshes out_avals",
    "emit_pipeline": "_explicit_indices _num_extra_dynamic _static_grid_offsets args_tree body_consts_len body_jaxpr "
    "core_axis core_axis_name dimension_semantics grid_mapping no_pipelining num_cores output_wait_read_only "
    "refs_tree tiling trace_scopes",
    "marked_pipeline": "args_tree body_jaxpr grid_mapping inlined offsets tiling",
}
_CONTROL = {
    "cond": "branches branches_platforms",
    "scan": "ft_in ft_out jaxpr length num_carry num_consts reverse unroll",
    "while": "body_jaxpr body_nconsts cond_jaxpr cond_nconsts",
    "parallel_loop": "jaxpr tree unroll",
    "run_scoped": "collective_axes jaxpr ref_transforms",
    "run_state": "is_initialized jaxpr which_linear",
    "shard_map": "check_vma in_specs jaxpr manual_axes mesh newly_manual_axes out_specs",
    "jit": "compiler_options_kvs ctx_mesh donated_invars in_layouts in_shardings inline jaxpr keep_unused name "
    "out_layouts out_shardings",
    "remat2 checkpoint": "differentiated jaxpr policy prevent_cse",
    "composite": "attributes call_jaxpr jaxpr name version",
    "compute_on": "compiler_options_json compute_type jaxpr out_memory_spaces",
    "xla_metadata_call": "ad_metadata jaxpr xla_metadata",
    "eval_jaxpr closed_call core_call": "call_jaxpr jaxpr",
    "custom_vmap_call": "call in_tree out_tree rule",
    "custom_jvp_call": "call_jaxpr jvp_jaxpr_fun num_consts symbolic_zeros",
    "custom_vjp_call": "bwd call_jaxpr fwd_jaxpr_thunk num_consts out_trees symbolic_zeros",
    "program_id num_programs": "axis",
    "axis_index": "axis_name",
    "multiple_of max_contiguous": "values",
}
_MEMORY = {
    "get addupdate": "tree",
    "load": "has_mask optimized tree",
    "store": "optimized tree",
    "swap": "add compress has_mask tree",
    "masked_load": "args_tree cache_modifier eviction_policy is_volatile",
    "masked_swap": "args_tree eviction_policy",
    "atomic_rmw mgpu_atomic_store": "args_tree atomic_type optimized",
    "semaphore_signal": "_unsafe_no_write_effect args_tree device_id_type memory_scope",
    "semaphore_wait": "_unsafe_no_write_effect args_tree decrement memory_scope",
    "semaphore_read semaphore_signal_parallel": "args_tree",
    "semaphore_signal_multicast": "args_tree collective_axes",
    "dma_start": "_unsafe_no_write_effect add device_id_type priority tree",
    "dma_wait": "_unsafe_no_write_effect device_id_type insert_dummy_device is_wait_send tree",
    "get_barrier_semaphore": "tag",
    "get_global": "what",
    "new_ref": "kind memory_space pin",
    "empty_ref": "memory_space pin ty",
    "has_memory_space": "memory_space",
    "add_dependency atomic_cas free_ref freeze": "",
    "matmul_acc_lhs": "acc_addr acc_transforms_tree load_staged_rhs mxu_index",
    "matmul_pop": "acc_addr acc_transforms_tree dtype mxu_index shape",
}
_MOSAIC_GPU = {
    "copy_gmem_to_smem": "barrier_transforms_treedef collective_axes dst_transforms_treedef has_barrier "
    "has_user_predicate impl leader_tracked oob_mode src_transforms_treedef",
    "copy_smem_to_gmem": "commit_group dst_transforms_treedef has_user_predicate reduction_op src_transforms_treedef",
    "async_prefetch": "collective_axes has_user_predicate leader_tracked ref_transforms_treedef",
    "async_load": "reduce tree",
    "async_store_tmem": "tree",
    "async_store_smem": "atomic barrier_transforms_treedef cluster_dim optimized ref_transforms_treedef",
    "async_copy_scales_to_tmem async_copy_smem_to_tmem async_copy_sparse_metadata_to_tmem": "collective_axis "
    "smem_tree tmem_tree",
    "barrier_arrive": "has_user_predicate transforms_treedef",
    "barrier_arrive_and_wait barrier_test barrier_wait": "transforms_treedef",
    "multimem_load_reduce": "collective_axes reduction_op tree",
    "multimem_store": "collective_axes transforms_tree",
    "print_layout": "fmt transforms_tree",
    "try_cluster_cancel": "barrier_transforms_tree collective_axes result_transforms_tree",
    "query_cluster_cancel": "grid_names transforms_tree",
    "tcgen05_commit_arrive": "barrier_transforms_tree collective_axis commit_a_read_only has_user_predicate",
    "tcgen05_mma": "a_scale_transforms_tree a_sparse_metadata_transforms_tree a_transforms_tree acc_transforms_tree "
    "arrive b_scale_transforms_tree b_transforms_tree barrier_transforms_tree collective_axis scaled sparse",
    "wgmma wgmma_ref": "a_transforms_tree acc_transforms_tree b_transforms_tree",
    "wgmma_accumulator_deref wgmma_accumulator_deref_p": "wait_n",
    "wgmma_accumulator_store wgmma_accumulator_store_p": "",
    "layout_cast": "new_layout",
}
_ARRAYS = {
    "abs add add_any and clamp div eq ge gt le lt max min ne neg not or rem select_n sign square sub xor": "",
    "shift_left shift_right_arithmetic shift_right_logical copy copy_p optimization_barrier stop_gradient": "",
    "mul": "out_dtype",
    "integer_pow": "y",
    "convert_element_type": "new_dtype sharding weak_type",
    "bitcast_convert_type": "new_dtype",
    "iota": "dimension dtype shape sharding",
    "dim_as_value": "dim",
    "broadcast_in_dim": "broadcast_dimensions shape sharding",
    "broadcast_to": "shape",
    "reshape": "dimensions new_sizes sharding",
    "rev squeeze": "dimensions",
    "transpose": "permutation",
    "slice": "limit_indices start_indices strides",
    "dynamic_slice": "slice_sizes",
    # SparseCore has a `gather` too, which takes a ref and a `tree`.
    "gather": "dimension_numbers fill_value indices_are_sorted mode out_sharding slice_sizes tree unique_indices",
    "concatenate": "dimension",
    "stack unstack": "axis",
    "split": "axis sizes",
    "tile": "reps",
    "pad": "padding_config",
    "reduce_and reduce_max reduce_min reduce_or reduce_sum": "axes out_sharding",
    "cumsum": "axis reverse",
    "pvary": "axes",
    "name": "name",
    "device_put": "copy_semantics devices srcs",
    "reshard mesh_cast": "concrete_mesh dst_sharding reduction_order",
    "sharding_constraint": "context_mesh layout sharding unconstrained_dims",
    "with_memory_space_constraint": "memory_space",
}
#: By primitive.
PARAMETERS = _table(_LAUNCHES | _CONTROL | _MEMORY | _MOSAIC_GPU | _ARRAYS)
LAUNCHES = frozenset(_LAUNCHES)

#: By class, named from `jax._src.pallas`.
FIELDS = _table(
    {
        "core.GridMapping gridproof._jax.marked_pipeline.Grid": "block_mappings debug get_grid_indices grid grid_names "
        "index_map_avals index_map_tree local_grid_env num_index_operands num_inputs num_outputs scratch_avals "
        "vmapped_dims",
        "core.BlockMapping": "allow_captured_consts array_aval block_aval block_shape debug index_map_jaxpr "
        "index_map_out_tree indexed_by indexed_dim origin pipeline_mode transformed_block_aval transforms",
        "core.Buffered": "buffer_count prefetched_count revisit use_lookahead",
        "core.Blocked core.BoundedSlice core.Indirect": "block_size",
        "core.Element": "block_size padding",
        "core.Squeezed": "",
        "mosaic.core.CompilerParams": "allow_collective_id_without_custom_barrier allow_input_fusion collective_id "
        "dimension_semantics disable_bounds_checks disable_semaphore_checks flags fuse_transposed_lhs_in_matmul "
        "has_side_effects internal_scratch_in_bytes kernel_type needs_layout_passes opt_level serialization_format "
        "shape_invariant_numerics skip_device_barrier use_compiler_pipeline_emitter use_tc_tiling_on_sc "
        "vmem_limit_bytes",
        "mosaic.core.TensorCoreMesh": "axis_name axis_names devices num_cores",
        "mosaic.sc_core.ScalarSubcoreMesh": "axis_name num_cores",
        "mosaic.sc_core.VectorSubcoreMesh": "core_axis_name num_cores num_subcores subcore_axis_name",
        "mosaic_gpu.core.CompilerParams": "approx_math collective_id dimension_semantics is_multi_process "
        "lowering_semantics max_concurrent_steps profile_bounds_check profile_dir profile_space profile_trace_scope "
        "reduction_scratch_bytes skip_device_barrier unsafe_no_auto_barriers",
        "mosaic_gpu.core.Mesh": "cluster cluster_names grid grid_names kernel_name num_threads thread_name",
        "mosaic_gpu.core.WarpMesh": "axis_name",
        "triton.core.CompilerParams": "num_stages num_warps",
    }
)
#: Unless they are None, these change which blocks a step takes.
UNMODELLED_FIELDS = ("get_grid_indices", "local_grid_env", "indexed_by")

#: Primitives that have effects and are not modelled, but touch no memory of a kernel unless they are given a ref.
HARMLESS = frozenset(
    """
    check dce_sink debug_callback debug_print inspect_sharding io_callback pure_callback ffi_call buffer_callback
    psend precv call_exported custom_lin custom_linear_solve custom_partitioning linear_call program_order remat_opt
    unreachable delay trace_value request_p_state prng_random_bits prng_seed barrier sc_fetch_and_add
    matmul_lhs_fifo matmul_pop_fifo matmul_push_rhs debug_barrier debug_barrier_p
    commit_group commit_smem commit_tmem griddepcontrol_launch_dependents griddepcontrol_wait inline_mgpu
    inline_mgpu_p set_max_registers set_max_registers_p wait_gmem_to_smem wait_load_tmem wait_smem_to_gmem wgmma_wait
    """.split()  # noqa: SIM905
)
