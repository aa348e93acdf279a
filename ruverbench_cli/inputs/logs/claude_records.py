"""One record of a Claude Code session: whether it holds turns, and who wrote them."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ruverbench_cli.core.work import Message
from ruverbench_cli.inputs.logs import chat
from ruverbench_cli.inputs.logs.base import (
    JsonObject,
    Notes,
    as_list,
    as_object,
    as_text,
    time_of,
    timed,
    type_of,
)
from ruverbench_cli.inputs.logs.blocks import (
    by_author,
    join,
    media_note,
    messages_of,
    result_text,
    text_in,
    unknown_turn,
)

NO_MODEL = "<synthetic>"
RUN_LOCALLY = ("<local-command-", "<bash-input>", "<bash-stdout>", "Caveat: The messages below")
_PROGRAM_FLAGS = {"isMeta", "isSynthetic", "isVirtual", "isVisibleInTranscriptOnly", "isSidechain"}
_PROGRAM_FLAGS |= {"textNotTyped", "handedOff", "wakeupSource", "scheduledTaskId", "planContent"}
_PROGRAM_FLAGS |= {"parent_tool_use_id"}
# Older versions mark less, so the program's own tags and phrases have to tell.
_NOTICE = re.compile(
    r"\s*(?:<(?:local-command-|bash-(?:std|exit)|task-notification|teammate-message|tick>|channel )"
    r"|\[Request interrupted|\[This turn ended before|\w+ hook feedback:\n"
    r"|Caveat: The messages below|This session is being continued from a previous"
    r"|Implement the following plan:\n\n)"
)
_TAGGED = re.compile(
    r"\s*<(?!command-|bash-input|user-memory-input|pasted_content)([a-z]+[-_][\w-]+)[ >]"
)
_PREAMBLE = re.compile(
    r"\s*<(system-reminder|ide_\w+|user-prompt-submit-hook)>.*?</\1>\s*", re.DOTALL
)
_REJECTION = re.compile(
    r"((?:The user doesn't want to proceed|Permission for this tool use was denied)[^\n]*"
    r"[Tt]he user said:)\n(.*?)(?:\n\nNote: The user's next message .*)?$",
    re.DOTALL,
)
_EXIT_CODE = re.compile(r"Exit code (\d{1,10})\b")
PLAN = "Implement the following plan:"
_PLAN_FEEDBACK = "\n\nUser feedback on this plan: "


def is_turn(line: object) -> bool:
    if not isinstance(line, dict) or type_of(line) not in {"", "user", "assistant", "system"}:
        return False
    return bool(chat.role_of(line.get("message")))


def is_prompt(line: JsonObject) -> bool:
    """Whether it starts a turn with words that a person typed."""
    if line.get("type") != "user" or "toolUseResult" in line or not is_turn(line):
        return False
    blocks = as_list(line["message"].get("content"))
    text = text_of(blocks[-1:])
    has_result = any(type_of(block) == "tool_result" for block in blocks)
    return not (
        has_result or _is_program(line) or text.startswith("<command-") or _NOTICE.match(text)
    )


def text_of(content: object) -> str:
    return join(map(text_in, as_list(content)))


def read(line: JsonObject, previous: JsonObject, notes: Notes) -> list[Message]:
    kind = type_of(line)
    if kind in {"user", "assistant"} or is_turn(line):
        message = as_object(line["message"], "a message")
        role = fixed_role(line, previous) or chat.role_of(message)
        if role == "user":
            return _sent_as_the_user(message["content"], line, notes)
        return chat.read_message(message, notes, role, line.get("timestamp"))
    if kind == "attachment":
        turns = _attachment(as_object(line["attachment"], "an attachment"), line, notes)
        return timed(turns, line.get("timestamp"))
    if kind == "system" and line.get("subtype") == "local_command":
        return _sent_as_the_user(line["content"], line, notes)
    if kind == "host-row" and line.get("block"):
        # A call that a script made, or its result.
        return messages_of("assistant", [line["block"]], notes, time=time_of(line.get("timestamp")))
    if kind in _BOOKKEEPING and line.get("subtype") != "voice_call_talk":
        notes.leave_out(f"{kind} lines")
        return []
    return [unknown_turn(type_of(line, "subtype") or kind, line, notes)]


def fixed_role(line: JsonObject, previous: JsonObject) -> str:
    """Empty where the message's own role holds."""
    if line.get("isApiErrorMessage") or line["message"].get("model") == NO_MODEL:
        return "system"  # the program writes these, such as "API Error: 529", in the model's name
    follows_compaction = previous.get("subtype") == "compact_boundary"
    is_summary = line.get("isCompactSummary") or (follows_compaction and line.get("isSynthetic"))
    return "summary" if is_summary else ""


def prompt_and_tools(lines: list[JsonObject]) -> tuple[list[Message], str]:
    """Newer versions record them, and do so again after each compaction."""
    attachments = (line.get("attachment") for line in lines)
    copies: list[Any] = [each for each in attachments if type_of(each) == "prompt_snapshot"]
    prompt = next(filter(None, (text_of(copy.get("systemPrompt")) for copy in copies)), "")
    tools = {tool["name"]: tool for copy in copies for tool in as_list(copy.get("tools"))}
    return [Message("system", prompt)] if prompt else [], as_text(list(tools.values()) or "")


def _is_program(line: JsonObject) -> bool:
    """By the marks with which the program itself tells a person's turn."""
    return (
        any(line[flag] for flag in _PROGRAM_FLAGS & line.keys())
        or type_of(line.get("origin"), "kind") not in {"", "human"}
        or type_of(line, "turnOrigin") not in {"", "human", "sdk", "unknown"}
        or type_of(line, "commandMode") not in {"", "prompt", "bash"}
        or line.get("promptSource") == "system"
    )


def _sent_as_the_user(content: object, marks: JsonObject, notes: Notes) -> list[Message]:
    time, messages = time_of(marks.get("timestamp")), list[Message]()
    for role, blocks in by_author(_pieces(as_list(content), marks)):
        if role == "tool":
            messages += (_result(block, time, notes) for block in blocks)
        else:
            messages += messages_of(role, blocks, notes, time=time)
    return messages


def _result(block: JsonObject, time: datetime | None, notes: Notes) -> Message:
    """The program flags every failure, so a result without the flag is a success."""
    text, failed = result_text(block.get("content"), notes), bool(block.get("is_error"))
    code = _EXIT_CODE.match(text) if failed else None
    return Message(
        "tool",
        text,
        tool_call_id=as_text(block.get("tool_use_id")),
        failed=failed,
        exit_code=int(code[1]) if code else None,
        in_text=("exit_code",) if code else (),
        time=time,
    )


def _pieces(blocks: list[Any], marks: JsonObject) -> Iterator[tuple[str, Any]]:
    """Each block with its author. A block that has two is cut in two."""
    for block in blocks:
        if type_of(block) == "tool_result":
            yield from _result_pieces(block, marks)
            continue
        text = text_of([block])
        if text.startswith(PLAN) and _PLAN_FEEDBACK in text:
            plan, _, feedback = text.rpartition(_PLAN_FEEDBACK)
            yield from (("program", plan), ("user", feedback))
        elif _is_program(marks):
            yield "program", block
        elif not text:
            yield "user", block
        else:
            while preamble := _PREAMBLE.match(text):
                yield "program", preamble[0].strip()
                text = text[preamble.end() :]
            is_own = _is_typed(marks) and block is blocks[-1] and not text.startswith(RUN_LOCALLY)
            if text:
                yield "user" if is_own or not _is_notice(text, marks) else "program", text


def _is_notice(text: str, line: JsonObject) -> bool:
    """In a version without marks, text that is all inside one such tag is taken for one too."""
    if _NOTICE.match(text):
        return True
    tag = None if "promptSource" in line else _TAGGED.match(text)
    if tag is None:
        return False
    _, closing, rest = text.partition(f"</{tag[1]}>")
    return bool(closing) and not rest.strip()


def _is_typed(line: JsonObject) -> bool:
    return type_of(line.get("origin"), "kind") == "human" or line.get("promptSource") == "typed"


def _result_pieces(block: JsonObject, line: JsonObject) -> Iterator[tuple[str, Any]]:
    """A person's answer to a question, or reason for refusing a call, comes as its result."""
    details = line.get("toolUseResult") or line.get("tool_use_result")
    refusal = _REJECTION.match(text_of(block.get("content"))) if block.get("is_error") else None
    yield "tool", block | {"content": refusal[1]} if refusal else block
    if refusal:
        yield "user", refusal[2]
    elif isinstance(details, dict) and "questions" in details and not details.get("afkTimeoutMs"):
        answers = [*(details.get("answers") or {}).values(), details.get("response")]
        if text := join(map(as_text, answers)):
            yield "user", text


def _attachment(attachment: JsonObject, line: JsonObject, notes: Notes) -> list[Message]:
    """What the program adds to the model's context between turns."""
    kind = type_of(attachment)
    if kind == "queued_command":
        marks = attachment | {"isSidechain": line.get("isSidechain")}
        return _sent_as_the_user(attachment["prompt"], marks, notes)
    if kind in _NOT_CONTEXT or (kind == "hook_success" and not attachment.get("content")):
        notes.leave_out(f"{kind} attachments")
        return []
    if kind not in _CONTEXT:
        return [unknown_turn(f"{kind} attachment", attachment, notes)]
    content = attachment.get("content")
    if isinstance(content, dict) and (media := type_of(content)) in {"image", "pdf"}:
        attachment = {**attachment, "content": media_note(media, notes, content)}
    return [Message("program", as_text(attachment))]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_BOOKKEEPING = _names("""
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

_CONTEXT = _names("""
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

_NOT_CONTEXT = _names("""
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
