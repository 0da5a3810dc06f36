package config

// Backup says whether objects are saved before a write that drops their values. The empty Backup is BackupAuto.
type Backup string

// The values of Backup.
const (
	// BackupAuto goes on without a backup if crdsync has no right to make one, and says so.
	BackupAuto Backup = "auto"
	// BackupRequired blocks the write instead.
	BackupRequired Backup = "required"
	BackupOff      Backup = "off"
)

// BacksUp reports whether the source may have a backup to make.
func (s Source) BacksUp() bool {
	return s.Backup != BackupOff && !s.Observe
}

func (b Backup) validate(ps *problems) {
	ps.require(b == "" || b == BackupAuto || b == BackupRequired || b == BackupOff, "backup", "%q is not a setting; choose auto, required or off", b)
}
