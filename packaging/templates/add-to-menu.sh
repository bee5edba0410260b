#!/bin/sh
# Puts this folder's Shardwright in your desktop's menu, and on your PATH through ~/.local/bin.
set -eu
here=$(dirname "$(readlink -f "$0")")
data=${XDG_DATA_HOME:-$HOME/.local/share}
command=$HOME/.local/bin/shardwright
icon=$data/icons/hicolor/scalable/apps/shardwright.svg
entry=$data/applications/shardwright.desktop

mkdir -p "${command%/*}" "${icon%/*}" "${entry%/*}"
ln -sf "$here/shardwright" "$command"
ln -sf "$here/shardwright.svg" "$icon"
{
    grep -v '^Exec=' "$here/shardwright.desktop"
    printf 'Exec="%s" %%f\n' "$command"
} >"$entry"
printf 'Added these; delete them to undo it:\n  %s\n  %s\n  %s\n' "$command" "$icon" "$entry"
