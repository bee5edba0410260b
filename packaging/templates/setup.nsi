Unicode true
ManifestDPIAware true
RequestExecutionLevel user
SetCompressor /SOLID lzma
Name "Shardwright @VERSION@"
OutFile "@INSTALLER@"

; The folder is fixed, so that deleting it whole can never take a user's own files.
!define FOLDER "Programs\Shardwright"
!define WINDOW "$INSTDIR\shardwright-window.exe"
!define SHORTCUT "$SMPROGRAMS\Shardwright.lnk"
; This folder is on every user's PATH, which therefore needs no editing.
!define COMMANDS "$LOCALAPPDATA\Microsoft\WindowsApps"
!define KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\Shardwright"

!include MUI2.nsh
!define MUI_ICON "@ICON@"
!define MUI_UNICON "@ICON@"
!define MUI_FINISHPAGE_RUN "${WINDOW}"
!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro MUI_LANGUAGE English

; A running program cannot be opened for writing. Finding that out first leaves its files whole.
!macro REFUSE_IF_RUNNING program
    ${If} ${FileExists} "${program}"
        ClearErrors
        FileOpen $0 "${program}" a
        ${If} ${Errors}
            MessageBox MB_ICONSTOP "Shardwright is running. Close it, and try again." /SD IDOK
            Abort
        ${EndIf}
        FileClose $0
    ${EndIf}
!macroend

!macro REMOVE_FILES
    StrCpy $INSTDIR "$LOCALAPPDATA\${FOLDER}"
    !insertmacro REFUSE_IF_RUNNING "${WINDOW}"
    !insertmacro REFUSE_IF_RUNNING "$INSTDIR\shardwright.exe"
    RMDir /r "$INSTDIR"
!macroend

Section
    !insertmacro REMOVE_FILES
    SetOutPath "$INSTDIR"
    File /r "@FILES@"
    File "@LICENCES@"
    WriteUninstaller "$INSTDIR\uninstall.exe"
    CreateShortcut /NoWorkingDir "${SHORTCUT}" "${WINDOW}"

    CreateDirectory "${COMMANDS}"
    FileOpen $0 "${COMMANDS}\shardwright.cmd" w
    FileWrite $0 '@"%LOCALAPPDATA%\${FOLDER}\shardwright.exe" %*$\r$\n'
    FileClose $0

    WriteRegStr HKCU "${KEY}" DisplayName "Shardwright"
    WriteRegStr HKCU "${KEY}" DisplayVersion "@VERSION@"
    WriteRegStr HKCU "${KEY}" DisplayIcon "${WINDOW}"
    WriteRegStr HKCU "${KEY}" Publisher "Shardwright"
    WriteRegStr HKCU "${KEY}" InstallLocation "$INSTDIR"
    WriteRegStr HKCU "${KEY}" UninstallString '"$INSTDIR\uninstall.exe"'
    WriteRegStr HKCU "${KEY}" QuietUninstallString '"$INSTDIR\uninstall.exe" /S'
    WriteRegDWORD HKCU "${KEY}" EstimatedSize @SIZE_KIB@
    WriteRegDWORD HKCU "${KEY}" NoModify 1
    WriteRegDWORD HKCU "${KEY}" NoRepair 1
SectionEnd

Section Uninstall
    !insertmacro REMOVE_FILES
    Delete "${SHORTCUT}"
    Delete "${COMMANDS}\shardwright.cmd"
    DeleteRegKey HKCU "${KEY}"
SectionEnd
