"""The types of Claude Code's records and attachments that are no turn of the conversation."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


BOOKKEEPING = _names("""
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-resumed
    api-request-shape artifact-autoreact-ledger artifact-comment-monitor atis-latch
    attribution-snapshot auth_status bridge-session content-replacement continued-in
    control_request control_response conversation_reset cost-state custom-title
    data-flow-incomplete data-flow-records denial-counts derived-from dev-mods ended-by-model
    file-history-delta file-history-snapshot fork-context-ref frame-link history-suppression
    host-row hybrid-organization isolation-latch keep_alive last-prompt memory-mode mode
    observer-ref permission-mode pr-link progress prompt_suggestion queue-operation
    rate_limit_event relocated repl-mode result resume-head-vouch session-owner stream_event
    summary system tag task-summary tool_progress tool_use_summary tools-used worktree-state
""")
"""Records that hold no turn, or only repeat one."""

CONTEXT = _names("""
    async_hook_response auto_mode auto_mode_exit context_sections coordinator_context
    critical_system_reminder diagnostics directory edited_text_file file fork_briefing
    hook_additional_context hook_blocking_error hook_stopped_continuation hook_success
    instructions invoked_skills language mcp_instructions_delta mcp_resource nested_memory
    opened_file_in_ide output_style_instructions plan_file_reference plan_mode plan_mode_exit
    plan_mode_reentry plugin_note poll_events projects_instructions read_truncation_notice
    relevant_memories sandbox_instructions selected_lines_in_diff selected_lines_in_ide
    task_status teammate_mailbox
""")
"""Attachments that tell the model what to do, or what a file, a hook or another agent says."""

NOT_CONTEXT = _names("""
    account_memory_recall advisor_stripped advisor_tool agent_ask_notice agent_listing_delta
    agent_mention already_read_file artifact_opening_prefetch async_hook_response_batch
    at_mention_reference attachment_answer attention_budget bash_output_audience_note
    batching_reminder batching_reminder_sent budget_usd claude_app_notice command_permissions
    compact_file_reference context_efficiency cowork_memory_context credential_org date
    date_change deferred_tools_delta deferred_tools_record dir_sync_notice dynamic_skill
    edited_image_file elapsed_time_reminder environment first_week goal_status goals
    hook_cancelled hook_deferred_tool hook_error_during_execution hook_non_blocking_error
    hook_permission_decision hook_system_message inlined_image_paths linked_plugin_tools_note
    max_turns_reached mcp_dropped_tools_delta memory_update message_pdf_reads model
    output_limit_note output_style output_token_usage pdf_reference peer_mention prefix_delta
    project_doc_reads projects_thread_ask prompt_as_file prompt_render_point prompt_snapshot
    remote_session_change secondary_reminder secondary_reminder_sent session_context
    session_cron_carry silent_turn_reminder skill_listing skill_mention structured_output
    task_reminder team_context teammate_shutdown_batch thinking_drop thinking_stripped
    thread_state todo_reminder token_usage tool_host_result_lines tool_hosts_correction
    tool_hosts_notice tool_offer_record tool_results_cut tool_search_usage_reminder
    total_tokens_reminder ultra_effort_enter ultra_effort_exit ultrathink_effort
    unknown_command_fallback whole_texts_withdrawn widget_context_hint withheld_memory
    workflow_keyword_request workflow_size_guideline_change
""")
"""Attachments that are reminders, that the model is not shown, or that hold the user's account."""
