//! `deploy/export-slurm.sh`, with scripts in place of Slurm's commands.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};

const SCONTROL: &str = r#"case "$*" in
*config) echo "ClusterName = site" ;;
*nodes) echo "NodeName=n1 Partitions=gpu" ;;
esac"#;

const SACCTMGR: &str = r#"case "$*" in *reservation*) echo "1|course" ;; esac"#;

/// It prints a job for each line of the file `lines`, and fails unless it is told the cluster.
const SACCT: &str = r#"[ "$1" = --helpformat ] && exec echo Constraints SubmitLine
[ "$1 $2" = "-M site" ] || exit 1
for word; do case "$word" in --delimiter=*) mark=${word#*=} ;; esac; done
echo "Constraints${mark}SubmitLine"
sed "s/^/a|b$mark/; s/\\\\n/\\n/" "$(dirname "$0")/lines""#;

/// Each submit line, and what is kept of it.
const LINES: [(&str, &str); 10] = [
    (
        "sbatch -Hn4 --depend afterok:7 -t 5 job.sh --password=secret",
        "sbatch --hold --ntasks=4 --dependency=afterok:7",
    ),
    ("/usr/bin/srun --exclusive --pty mysql -psecret", "srun --exclusive"),
    ("sbatch --reservation=course --wrap curl -u secret\t-p secret", "sbatch --reservation=course"),
    ("sbatch -N2 --wrap=true\\nsbatch -p secret", "sbatch --nodes=2"),
    ("sbatch --nice=5 --export=TOKEN=secret -p gpu job.sh", "sbatch --nice=5 ..."),
    ("sbatch --export=ALL -p gpu job.sh", "sbatch --partition=gpu"),
    ("sbatch --comment try -p secret job.sh", "sbatch ..."),
    ("sbatch -J name -p secret job.sh", "sbatch ..."),
    (
        "sbatch -J name -p gpu --reservation course job.sh",
        "sbatch --partition=gpu --reservation=course",
    ),
    ("python submit.py -p secret", ""),
];

#[test]
fn of_a_submit_line_only_the_scheduling_options_reach_the_disk() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, script) in [("scontrol", SCONTROL), ("sacctmgr", SACCTMGR), ("sacct", SACCT)] {
        fs::write(folder.path().join(name), format!("#!/bin/sh\n{script}\n"))?;
        fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o755))?;
    }
    fs::write(folder.path().join("lines"), LINES.map(|(line, _)| [line, "\n"].concat()).concat())?;
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/export-slurm.sh"))
        .arg(folder.path().join("site"))
        .env("PATH", format!("{}:{}", folder.path().display(), std::env::var("PATH")?))
        .output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let jobs = fs::read_to_string(folder.path().join("site/jobs.txt"))?;
    assert_eq!(
        jobs.lines().skip(1).collect::<Vec<_>>(),
        LINES.map(|(_, kept)| format!("a|b\t{kept}"))
    );
    for file in folder.path().join("site").read_dir()? {
        assert!(!fs::read_to_string(file?.path())?.contains("secret"));
    }
    Ok(())
}
