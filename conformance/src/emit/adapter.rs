//! The parts of the adapter, for C that must make its own objects.

macro_rules! adapter {
    ($file:literal) => {
        include_str!(concat!("../../adapter/", $file))
    };
}

/// Each part, after the names that it provides. A part uses only those above it.
pub const PARTS: &[(&str, &str)] = &[
    ("sel_registerName", adapter!("dispatch.c")),
    ("define_class METHOD", adapter!("class.c")),
    ("identity", adapter!("identity.c")),
    ("nothing", adapter!("nothing.c")),
    ("yes", adapter!("yes.c")),
    ("add_to_pool", adapter!("add_to_pool.c")),
    ("ROOT_METHODS", adapter!("root.c")),
    ("message", adapter!("message.c")),
    ("send_self", adapter!("send.c")),
    ("new_plain plain_class", adapter!("instance.c")),
    ("define_libobjc2_class", adapter!("libobjc2.c")),
    ("root_try_retain", adapter!("try_retain.c")),
    ("class_try_retain", adapter!("class_try_retain.c")),
    ("define_objfw_class", adapter!("objfw.c")),
    ("set_weak_hook", adapter!("weak_hook.c")),
    ("define_own_count_class", adapter!("own_count.c")),
    ("UNCOUNTED_METHODS", adapter!("uncounted.c")),
    ("define_immortal_class", adapter!("immortal.c")),
    ("define_small_object_class", adapter!("small_object.c")),
    ("define_tagged_pointer_class", adapter!("tagged_pointer.c")),
    ("define_uncounted_class", adapter!("class_object.c")),
    ("define_subclass", adapter!("subclass.c")),
    ("define_observed_class", adapter!("set_class.c")),
    ("Header define_block_class", adapter!("block_abi.c")),
    ("_Block_object_assign", adapter!("block_fields.c")),
    ("new_block dispose_block", adapter!("block.c")),
    ("new_byref_block", adapter!("byref_block.c")),
    ("new_nested_block", adapter!("nested_block.c")),
    ("new_captured", adapter!("new_captured.c")),
    ("new_capturing_block", adapter!("capturing_block.c")),
    ("new_data_block", adapter!("data_block.c")),
    ("new_arc_block", adapter!("arc_block.c")),
    ("new_stored_block", adapter!("stored_block.c")),
    ("global_block", adapter!("global_block.c")),
    ("define_block_class", adapter!("block_class.c")),
    ("define_runtime_pool_class", adapter!("runtime_pools.c")),
    ("define_pool_class", adapter!("foundation_pool.c")),
    ("objc_lookUpClass", adapter!("look_up.c")),
    ("define_real_class", adapter!("real_class.c")),
    ("allocate_of_object", adapter!("of_object.c")),
    ("allocate_ns_object", adapter!("ns_object.c")),
    ("define_real_string", adapter!("real_string.c")),
    ("new_real_number", adapter!("real_number.c")),
    ("real_class_object", adapter!("real_class_object.c")),
    ("start_gnustep_base", adapter!("gnustep_start.c")),
    ("associate", adapter!("associate.c")),
    ("Objects", adapter!("objects.c")),
    ("adapt", adapter!("adapt.c")),
];

/// Defines entry points for gnustep-base on GCC's runtime. Only a reproducer has these.
pub const ENTRY_POINTS: &str = adapter!("entry_points.c");

/// The names of the runtimes' symbols that the adapter declares.
pub const IMPORTS: &str = include_str!(concat!(env!("OUT_DIR"), "/imports.txt"));
